rule audit:
    log:
        "reports/audit.log",
    threads: 1
    resources:
        **READING,
    params:
        folders=RUN.named_folders(),
    message:
        "Auditing"
    shell:
        "{PYTHON} -m geoaft audit {params.folders:q} 2>&1 | tee {log:q}"


rule publish:
    log:
        "reports/publish.log",
    threads: 1
    resources:
        **READING,
    params:
        names=RUN.names,
    message:
        "Publishing"
    shell:
        "{JOB} publish {params.names:q} 2>&1 | tee {log:q}"
