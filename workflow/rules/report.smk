REPORT_LOG = "reports/report.log"


rule page:
    input:
        lambda _: RUN.verdicts(),
        code_files("report"),
    output:
        layout.REPORT,
    log:
        REPORT_LOG,
    threads: 1
    message:
        "Rendering the report"
    shell:
        "{JOB} report 2>&1 | tee {log:q}"


rule report:
    """Render what exists. With an output, it would let a fresh clone skip its training."""
    log:
        REPORT_LOG,
    threads: 1
    message:
        "Rendering the report"
    shell:
        "{JOB} report 2>&1 | tee {log:q}"


onerror:
    # A failed cell makes Snakemake skip the report, even with --keep-going.
    if RUN.opened:
        names = list(RUN.studies)
        shell("{JOB} salvage {names:q} || true")
