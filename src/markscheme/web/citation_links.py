"""Turns the citation markers of an answer into links to its evidence."""

from markupsafe import Markup

from markscheme.web.views.case_detail import Cited, Sample


def citation_links(sample: Sample) -> dict[str, Markup]:
    """The HTML for each marker's text."""
    links = {}
    for marker in sample.citations:
        text = sample.attempt.answer[marker.start : marker.end]
        if len(marker.cites) == 1 and marker.cites[0].evidence is not None:
            links[text] = _link(sample, marker.cites[0], text)
            continue
        html, rest = Markup(), text
        for cited in marker.cites:
            if cited.id in rest:
                before, _, rest = rest.partition(cited.id)
                html += before + _link(sample, cited, cited.id)
        links[text] = html + rest
    return links


def _link(sample: Sample, cited: Cited, text: str) -> Markup:
    if cited.evidence is None:
        return Markup('<span class="cite missing" title="Not in the evidence">{}</span>').format(text)
    return Markup('<a class="cite" href="#evidence-{}-{}">{}</a>').format(sample.attempt.sample, cited.evidence, text)
