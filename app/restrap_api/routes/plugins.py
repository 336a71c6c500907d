"""Lists the models that the operator registered."""

from fastapi import APIRouter

from restrap.analysis.modelling.plugins import PluginList, described
from restrap_api.problems import refusals

router = APIRouter(prefix="/v1/plugins", tags=["Jobs"], responses=refusals(401, 403, 503))


@router.get("")
def list_plugins() -> PluginList:
    """The models that a spec may name as `{"type": "plugin", "plugin": NAME}`."""
    return PluginList(items=described())
