rule prepare:
    """A regime's downloads and frozen features. Only cells that have to train ask for it."""
    output:
        temp("results/{study}/prepared/{regime}"),
    log:
        "results/{study}/logs/prepare-{regime}.log",
    threads: RUN.threads
    resources:
        gpu=RUN.gpus,
    message:
        "{wildcards.study}: preparing {wildcards.regime}"
    shell:
        "{WARM_JOB} prepare {RUN.device} {wildcards.study:q} {output:q} >{log:q} 2>&1"


rule cell:
    """Search and final fits. The file's name holds the cell's identity, so it is never stale."""
    input:
        lambda wildcards: scheduling.cell_inputs(workflow, RUN, wildcards),
    output:
        "results/{study}/cells/{cell}.json",
    log:
        "results/{study}/logs/{cell}.log",
    threads: RUN.threads
    resources:
        gpu=RUN.gpus,
    message:
        "{wildcards.study}: training {wildcards.cell}"
    shell:
        "{WARM_JOB} cell {RUN.device} {wildcards.study:q} {output:q} >{log:q} 2>&1"


rule costs:
    """Time and memory of one fit per cell. It takes every core, so that nothing trains beside it."""
    input:
        lambda wildcards: list(RUN.study(wildcards.study).cell_records.values()),
    output:
        "results/{study}/costs/{identity}.json",
    log:
        "results/{study}/logs/costs-{identity}.log",
    threads: lambda _: workflow.cores
    resources:
        gpu=RUN.gpus,
    message:
        "{wildcards.study}: measuring costs"
    shell:
        "{WARM_JOB} costs {RUN.device} {wildcards.study:q} {output:q} >{log:q} 2>&1"
