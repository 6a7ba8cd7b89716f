rule prepare:
    """A regime's downloads and frozen features. Only cells that have to train ask for it."""
    output:
        temp("results/{study}/prepared/{regime}"),
    log:
        "results/{study}/logs/prepare-{regime}.log",
    threads: lambda wildcards: RUN.threads_to_prepare(wildcards, scheduling.local_cores(workflow))
    resources:
        **RUN.needs("prepare"),
    message:
        "{wildcards.study}: preparing {wildcards.regime}"
    shell:
        "{WARM_JOB} prepare {RUN.device} {wildcards.study:q} {output:q} {threads} >{log:q} 2>&1"


rule cell:
    """One block of a cell's seeds. The file's name holds the job's identity, so it is never stale."""
    input:
        lambda wildcards: scheduling.cell_inputs(workflow, RUN, wildcards),
    output:
        "results/{study}/cells/{cell}.json",
    log:
        "results/{study}/logs/{cell}.log",
    threads: RUN.threads
    resources:
        **RUN.needs("cell"),
    message:
        "{wildcards.study}: training {wildcards.cell}"
    shell:
        "{WARM_JOB} cell {RUN.device} {wildcards.study:q} {output:q} 2>>{log:q} | tee -a {log:q}"


rule outside:
    """As `cell`, for a user's command or an import. It gets the environment as the user has it."""
    input:
        lambda wildcards: scheduling.cell_inputs(workflow, RUN, wildcards),
    output:
        "results/{study}/cells/{cell}.json",
    log:
        "results/{study}/logs/{cell}.log",
    wildcard_constraints:
        cell=f".+{OUTSIDE}",
    threads: RUN.threads
    resources:
        **RUN.needs("cell"),
    message:
        "{wildcards.study}: running {wildcards.cell}"
    shell:
        "{JOB} outside {wildcards.study:q} {output:q} {log:q} 2>>{log:q} | tee -a {log:q}"


ruleorder: outside > cell


rule costs:
    """Time and memory of one fit per cell. Locally it takes every core, so that it runs alone."""
    input:
        lambda wildcards: list(RUN.study(wildcards.study).jobs),
    output:
        "results/{study}/costs/{identity}.json",
    log:
        "results/{study}/logs/costs-{identity}.log",
    threads: lambda wildcards: max(scheduling.local_cores(workflow), RUN.threads(wildcards))
    resources:
        **RUN.needs("costs"),
    message:
        "{wildcards.study}: measuring costs"
    shell:
        "{WARM_JOB} costs {RUN.device} {wildcards.study:q} {output:q} >{log:q} 2>&1"
