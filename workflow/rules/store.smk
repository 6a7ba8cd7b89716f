rule store:
    input:
        lambda wildcards: RUN.study(wildcards.study).records(),
        lambda wildcards: RUN.study(wildcards.study).lock_file,
    output:
        "results/{study}/metrics.parquet",
        "results/{study}/protocol.lock",
        "results/{study}/curves.parquet",
    log:
        "results/{study}/logs/store.log",
    threads: 1
    resources:
        **RUN.needs("store"),
    params:
        # An undone edit brings back records that are older than the store.
        identity=lambda wildcards: RUN.study(wildcards.study).identity,
    message:
        "{wildcards.study}: storing metrics"
    shell:
        "{JOB} store {wildcards.study:q} >{log:q} 2>&1"
