# All analyses share a variant's panel, so a change to one of them builds none again.
rule variant:
    input:
        **GRID,
        variables=PLAN.reused_variables,
    output:
        directory(layout.VARIANT),
    params:
        settings=PLAN.variant_settings,
    log:
        "logs/variant/{variant}.log",
    resources:
        mem_mb=PLAN.memory("variant"),
        runtime=PLAN.runtime("variant"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"


rule robustness:
    input:
        estimates=layout.ESTIMATES,
        variants=expand(layout.VARIANT, variant=STUDY.variants()),
    output:
        layout.SUMMARY,
    params:
        settings=PLAN.robustness_settings,
    log:
        "logs/robustness/{name}.log",
    resources:
        mem_mb=PLAN.memory("estimate"),
        runtime=PLAN.runtime("estimate"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"
