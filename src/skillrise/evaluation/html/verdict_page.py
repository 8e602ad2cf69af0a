"""The page of a `learn` or `eval` folder. It has no script, so it survives mail and chat."""

from pathlib import Path

from skillrise.evaluation.html.templates import TEMPLATES
from skillrise.learning import review, summary
from skillrise.learning.folder import LearnFolder


def verdict_page(folder: LearnFolder) -> str:
    verdict, reviews = review.read_reviews(folder)
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    template = TEMPLATES.get_template("verdict.html.jinja")
    found = {"verdict": verdict, "reviews": reviews}
    return template.render(**found, review=review, summary=summary, style=style) + "\n"
