onstart:
    scheduling.start(workflow, RUN)


onerror:
    # A failed cell makes Snakemake skip the costs and the report, even with --keep-going.
    if RUN.opened and not scheduling.was_interrupted(workflow):
        names = list(RUN.studies)
        if scheduling.ran_out_locally(workflow):
            shell("{WARM_JOB} salvage_costs {RUN.device} {names:q} || true")
        shell("{JOB} salvage {names:q} || true")
