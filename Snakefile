# preregistration → cells → metrics.parquet → gates → report. See docs/workflow.md.

from geoaft.protocol.identity import OUTSIDE
from geoaft.store import layout
from geoaft.workflow import scheduling
from geoaft.workflow.snakefile import JOB, PYTHON, READING, WARM_JOB, Run, code_files

RUN = Run(config, workflow.config_settings.config_args)
scheduling.explain_stale_lock(workflow)


wildcard_constraints:
    study="[^/]+",


# They are short, and their output is for the terminal.
localrules:
    illustration,
    contents,
    page,
    report,
    audit,
    publish,


rule all:
    default_target: True
    input:
        lambda _: RUN.everything(),
        layout.REPORT,
    message:
        "Done: see reports/index.html"


include: "workflow/rules/train.smk"
include: "workflow/rules/store.smk"
include: "workflow/rules/gates.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/evidence.smk"
include: "workflow/rules/hooks.smk"
