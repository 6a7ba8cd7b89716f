rule gates:
    input:
        rules.store.output,
        code_files("gates"),
    output:
        "results/{study}/gates.parquet",
        "results/{study}/map.parquet",
        "results/{study}/ranking.parquet",
    log:
        "results/{study}/logs/gates.log",
    threads: 1
    resources:
        **RUN.needs("store"),
    message:
        "{wildcards.study}: testing gates"
    shell:
        "{JOB} gates {wildcards.study:q} >{log:q} 2>&1"
