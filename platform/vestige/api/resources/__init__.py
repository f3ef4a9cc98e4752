"""A file for each subject: its shapes and its operations."""

from vestige.api.resources import (
    casework,
    certificates,
    checkpoints,
    deployments,
    events,
    jobs,
    models,
    people,
    records,
    releases,
    reports,
    requests,
    retention,
    shards,
    slips,
    steps,
    systems,
    tasks,
    uploads,
)

ROUTES = [
    module.routes
    for module in (
        *(people, requests, steps, casework, tasks, jobs, reports, certificates, events),
        *(models, shards, deployments, releases, systems, checkpoints, retention),
        *(slips, uploads, records),
    )
]
