import re

from fastapi.routing import APIRoute
from starlette.routing import Match

from abreast.server.app import ROUTERS
from abreast.server.application import is_run_request


def test_a_one_command_server_shadows_no_route_of_another_router():
    routes = [route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)]
    modules_by_result = {True: set(), False: set()}
    for route in routes:
        for method in route.methods:
            scope = {"type": "http", "method": method, "path": re.sub(r"{.*?}", "1", route.path)}
            first_match = next(other for other in routes if other.matches(scope)[0] is Match.FULL)
            modules_by_result[is_run_request(scope)].add(first_match.endpoint.__module__)
    assert "abreast.experiments.routes" in modules_by_result[True]
    assert modules_by_result[True].isdisjoint(modules_by_result[False])
