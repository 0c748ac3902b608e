"""Invites reviewers through the API, and works through their queues."""

from dataclasses import dataclass

from tests.support.experiments import Experiment
from tests.support.lab import Api


@dataclass
class Reviewer(Experiment):
    """An experiment whose `api` has a reviewer's token. `fields` is the invitation's response."""

    fields: dict


def invite_reviewer(experiment, name="Ada", **options):
    fields = experiment.request_json("POST", "/reviewers", {"name": name, **options})
    return Reviewer(Api(experiment.api.base_url, fields["token"]), experiment.id, fields)


def review_queue(voter, build_review, **options):
    """Review each item in the queue of a `Reviewer` or an `Experiment`, and return the items."""
    items, queue = [], voter.request_json("GET", "/queue", **options)
    while item := queue["item"]:
        assert item not in items
        items.append(item)
        queue = voter.request_json("PUT", f"/queue/{item['id']}", build_review(item), **options)
    return items
