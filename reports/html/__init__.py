"""`--html`: each command's report as one page that needs no network and no other file.

pages       one function for each command
sections    the part of a page that shows one run
render      templates, assets and escaping
templates/  the pages' text, which reads without scripts
assets/     the style, and the scripts that draw a timeline
"""

from slotsim.reports.html.pages import (
    bisect_page,
    campaign_page,
    mutation_page,
    reading_page,
    repro_page,
    runs_page,
    specimens_page,
)

__all__ = [
    "bisect_page",
    "campaign_page",
    "mutation_page",
    "reading_page",
    "repro_page",
    "runs_page",
    "specimens_page",
]
