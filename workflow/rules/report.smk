from geoaft.report import programme

REPORT_LOG = "reports/report.log"
PICTURES = [programme.ILLUSTRATION] if programme.MARKER.exists() else []


rule illustration:
    """One query and seven keys. The families need torch, which the report may not load."""
    input:
        code_files("geometry"),
        [path for path in code_files("workflow") if path.stem == "illustrating"],
    output:
        programme.ILLUSTRATION,
    log:
        "reports/illustration.log",
    threads: 1
    resources:
        **READING,
    message:
        "Scoring one query and seven keys"
    shell:
        "{PYTHON} -m geoaft.workflow.illustrating >{log:q} 2>&1"


rule contents:
    """A report that lacks this file shows other studies than there are."""
    output:
        touch("reports/.contents-{digest}"),


rule page:
    input:
        lambda _: RUN.verdicts(),
        lambda _: RUN.contents_of_report(),
        code_files("report"),
        PICTURES,
    output:
        layout.REPORT,
    log:
        REPORT_LOG,
    threads: lambda _: scheduling.local_cores(workflow)
    resources:
        **READING,
    message:
        "Rendering the report"
    shell:
        "{JOB} report {threads} 2>&1 | tee {log:q}"


rule report:
    """Render what exists. With an output, it would let a fresh clone skip its training."""
    input:
        PICTURES,
    log:
        REPORT_LOG,
    threads: lambda _: scheduling.local_cores(workflow)
    resources:
        **READING,
    message:
        "Rendering the report"
    shell:
        "{JOB} report {threads} 2>&1 | tee {log:q}"
