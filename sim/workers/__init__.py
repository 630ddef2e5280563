"""Run jobs against an engine in other processes, so that a hang or a death costs one job."""
