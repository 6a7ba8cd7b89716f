onstart:
    if not workflow.non_local_exec and any(
        job.name == "cell" for job in workflow.dag.needrun_jobs()
    ):
        warm.start()


rule cell:
    """Search and final fits. The file's name holds the cell's identity, so it has no inputs."""
    output:
        "results/{study}/cells/{cell}.json",
    log:
        "results/{study}/logs/{cell}.log",
    threads: lambda wildcards: RUN.study(wildcards.study).lock.current.protocol.repeatability.threads
    message:
        "{wildcards.study}: training {wildcards.cell}"
    shell:
        "{WARM_JOB} cell {wildcards.study:q} {output:q} >{log:q} 2>&1"


rule costs:
    """Time and memory of one fit per cell. It takes every core, so that nothing trains beside it."""
    input:
        lambda wildcards: list(RUN.study(wildcards.study).cell_records.values()),
    output:
        "results/{study}/costs/{identity}.json",
    log:
        "results/{study}/logs/costs-{identity}.log",
    threads: lambda _: workflow.cores
    message:
        "{wildcards.study}: measuring costs"
    shell:
        "{WARM_JOB} costs {wildcards.study:q} {output:q} >{log:q} 2>&1"
