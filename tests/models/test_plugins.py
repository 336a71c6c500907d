"""Registered models: what a request may say, and how they run here and on two workers."""

import os
import sys

import pytest

import restrap
from restrap.analysis.modelling import plugins
from restrap.errors import InputError
from restrap.jobs.errors import SetupError
from restrap.jobs.settings import Settings
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table
from tests.models import factories
from tests.models.shop import SHOP, TARGETS, assert_scores, run, spec, table
from tests.support.cluster import ROOT
from tests.support.processes import serve

X = SHOP[["x"]]
CHATTY = """
from sys import stderr
from tests.models.factories import Unruly
print("imported")

def make():
    print("made", file=stderr)
    return Unruly("print")
"""


def plugin(name, **params):
    return {"type": "plugin", "plugin": name, "params": params}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setenv("RESTRAP_MODELS", factories.REGISTERED + ",broken=no_such_module:make")


@pytest.mark.parametrize(
    ("model", "field", "said"),
    [
        (plugin("review"), "models[0].plugin", "Did you mean 'reviews'"),
        (plugin("tests.models.factories:margins"), "models[0].plugin", "no model is registered"),
        (plugin("broken"), "models[0].plugin", "No module named 'no_such_module'"),
        (plugin("reviews", c="1"), "models[0].params.c", "not of type"),
        (plugin("reviews", c=[1, 0]), "models[0].params.c", "minimum of 0"),
        (plugin("reviews", C=1), "models[0].params", "Did you mean 'c'"),
        (plugin("particular"), "models[0].params.copy", "required"),
        (plugin("particular", copy=True), "models[0].params.copy", "not of type"),
        (plugin("particular", copy=1, colour="blue"), "models[0].params.colour", "red"),
        *(
            (
                plugin("particular", copy=1, **{name: "json"}),
                "models[0].params",
                "no typed parameter",
            )
            for name in ("loader", "named", "hidden", "untyped", "others")
        ),
        (plugin("particular", copy=-1), "models", "OSError: no such file"),
    ],
    ids=range(15),
)
def test_refusals(model, field, said):
    with pytest.raises(InputError, match=said) as refusal:
        run("spent", [model], X)
    assert refusal.value.field == field


def test_a_factory_gets_its_own_types_and_a_list_makes_candidates():
    factories.GIVEN.clear()
    found = run("spent", [plugin("particular", copy=[1, 2], layers=[3, 4], colour="red")], X)
    assert [each.name for each in found.models] == ["particular(copy=1)", "particular(copy=2)"]
    assert set(factories.GIVEN) == {(copy, (3, 4), factories.Colour.RED) for copy in (1, 2)}


def test_what_a_plugin_prints_is_dropped(capfd, tmp_path, monkeypatch):
    (tmp_path / "chatty_models.py").write_text(CHATTY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RESTRAP_MODELS", "unruly=chatty_models:make")
    assert run("spent", [plugin("unruly")], X).best == "unruly"
    assert capfd.readouterr() == ("", "")


def test_a_package_registers_by_entry_point_and_checking_need_not_import_it(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text("print('{')\ndef make(depth: int = 1): ...\n")
    (tmp_path / "dying_models.py").write_text("import os\nos._exit(7)\n")
    (info := tmp_path / "own-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    entries = "[restrap.models]\nown = own_models:make\ndying = dying_models:make\n"
    (info / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(tmp_path)

    def check(model):
        with plugins.unloaded():
            given = catalog.parse_spec(spec("spent", [model]))
            return catalog.check(given, Outline.of(as_table(table("spent"))))

    assert check(plugin("own", depth=[1, 2])).baseline == "own(depth=1)"
    with pytest.raises(InputError, match="not of type"):
        check(plugin("own", depth=1.5))
    with pytest.raises(InputError, match="ended the process, with status 7"):
        check(plugin("dying"))
    assert "own_models" not in sys.modules


@pytest.mark.parametrize("text", ["make", "a=b", "a=b:c;d=e:f", "a=b:c,a=b:d"])
def test_a_malformed_registration_is_named(text, monkeypatch):
    monkeypatch.setenv("RESTRAP_MODELS", text)
    with pytest.raises(InputError, match=r"^RESTRAP_MODELS: "):
        run("spent", [plugin("a")], X)
    with pytest.raises(SetupError, match=r"^RESTRAP_MODELS: "):
        Settings.load()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    environment = {
        "RESTRAP_MODELS": factories.REGISTERED,
        "RESTRAP_MAX_ATTEMPTS": 1,
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
    }
    with serve(tmp_path_factory.mktemp("plugins"), environment=environment) as started:
        yield started.ready()


def test_two_workers_score_as_scikit_learn_does(server):
    names = ["reviews", "margins", "cautious"]
    given = spec("verdict", [*map(plugin, names)], metrics=["accuracy", "roc_auc"])
    for found, name in zip(server.api.run(given, table("verdict")).models, names, strict=True):
        assert_scores(found, getattr(factories, name)(), SHOP, TARGETS["verdict"])


def test_two_workers_give_what_one_process_does(server):
    models = [plugin("unseeded"), plugin("unruly", fault=["guess", "print", "raise", "exit"])]
    models += [
        {"type": each, "n_estimators": 3, "subsample": 0.7} for each in ("lightgbm", "xgboost")
    ]
    given = spec("spent", models, seed=5), table("spent", X)
    assert server.api.run(*given) == restrap.run(*given)
    assert "chatter" not in server.log


def test_a_model_that_dies_or_hangs_fails_only_its_own_job(server):
    dataset = server.api.upload(table("spent", X))
    jobs = [
        server.api.submit(spec("spent", [plugin("unruly", fault=fault)], dataset=dataset, **more))
        for fault, more in [("die", {}), ("hang", {"timeout_seconds": 1}), ("none", {})]
    ]
    died, hung, fine = map(server.api.ended, jobs)
    assert (died["error"]["code"], hung["error"]["code"]) == ("worker_lost", "timeout")
    assert fine["status"] == "succeeded"


def test_the_api_lists_and_checks_plugins_without_loading_them(server):
    with restrap.Client(server.url) as client:
        listed = {each.name: each for each in client.plugins()}
        with pytest.raises(InputError, match=r"models\[0\]: LinearSVC .* RESTRAP_MODELS"):
            client.run(spec("verdict", [factories.margins()]), table("verdict"))
    assert list(listed) == sorted(factories.NAMES)
    assert listed["reviews"].description == "Reads the review."
    assert list(listed["particular"].params["properties"]) == ["copy", "layers", "colour"]
    data = table("spent", X).to_dict("list")
    for model in (plugin("reviews", c=-1), plugin("json:loads"), {"estimator": "json.loads"}):
        with pytest.raises(InputError):
            server.api.submit(spec("spent", [model], data=data))
    server.api.run(
        spec("spent", [plugin("unruly"), {"type": "lightgbm", "n_estimators": 1}], data=data)
    )
    if sys.platform == "linux":
        (api,) = server.role("api")
        assert not [each.path for each in api.memory_maps() if "sklearn" in each.path]
