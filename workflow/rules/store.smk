rule store:
    input:
        lambda wildcards: RUN.study(wildcards.study).records(),
        lambda wildcards: RUN.study(wildcards.study).lock_file,
    output:
        "results/{study}/metrics.parquet",
        "results/{study}/protocol.lock",
    log:
        "results/{study}/logs/store.log",
    threads: 1
    message:
        "{wildcards.study}: storing metrics"
    shell:
        "{JOB} store {wildcards.study:q} >{log:q} 2>&1"
