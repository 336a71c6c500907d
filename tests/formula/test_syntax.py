import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restrap
from restrap.errors import FormulaError, InputError
from restrap.formula.syntax import MAX_LENGTH, column, literal

TABLE = {
    "x": [1.0, 2.0, 3.0, 6.0],
    "y": [0, 1, 1, 0],
    "group": ["a", "b", "a", "b"],
    "day": ["2024-01-01", "2024-01-02", "2024-02-01", "2024-02-03"],
}


def value(formula, table=TABLE):
    spec = {"kind": "bootstrap", "statistics": [formula], "resamples": 20}
    return restrap.run(spec, table).estimates[0].value


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("mean(x) + 2 * 3 ** 2", 21),
        ("-mean(x) ** 2", -9),
        ("mean(x) - 2 ** 3 ** 2 / 512 - 1", 1),
        ("mean(2 ** -y)", 0.75),
        ("sum(x if y == 1 else -x)", -2),
        ("count(where=not x > 1 or group == 'b' and y == 0)", 2),
        ("count(1 < x <= 3)", 2),
        ("count(group in ('a', 'c')) + count(x not in [1, 2, 3])", 3),
        ("sqrt(abs(-sum(x) * 3))", 6),
        ("exp(mean(log(x)))", 36**0.25),
        ("mean(log(x - 2), where=x > 2)", 0.6931471805599453),
        ("quantile(x, q=0.25)", 1.75),
        ("mean(x, weight=y)", 2.5),
        ('sum(x, where=day >= "2024-02-01") + sum(month(day))', 15),
        ('coef(x, y)["y"]', -1),
        ("mean(1e-1 * x + .5)", 0.8),
    ],
)
def test_formulas_mean_what_they_would_in_python(formula, expected):
    assert value(formula) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["收益", "आय", "class", "return", "Sepal.Width", "2024Q1", "ﬁ"])
def test_names_need_no_quoting_in_any_script(name):
    assert value(f"mean({name} + 1)", {name: [1, 3], "fi": [0, 0]}) == 3


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text(min_size=1) | st.sampled_from(["*", "^x.*$", "not", "true", 'a"b\\']), st.text())
def test_any_name_or_text_can_be_quoted(name, text):
    table = {name: [1, 3, 8], f"{name}!": [text, text, f"{text}?"]}
    formula = f"sum({column(name)} * 2, where={column(name + '!')} == {literal(text)})"
    assert value(formula, table) == 8


@pytest.mark.parametrize(
    ("formula", "says", "place"),
    [
        ("meen(x)", "Did you mean 'mean'?", 1),
        ("mean(x, where=grup == 'a')", "Did you mean 'group'?", 15),
        ("mean(x, were=y > 0)", "Did you mean 'where'?", 14),
        ("mean(x, where=group == 'A')", "never holds 'A'. Did you mean 'a'?", 15),
        ("mean(x, where=group = 'a')", "Compare with `==`", 21),
        ("mean(x, where=y & x)", "Write `and`", 17),
        ("mean(x^2)", "Write `**`", 7),
        ("mean(x", "ends where it needs `)`", 7),
        ("mean(net income)", 'col("its name")', 10),
        ('mean("x")', 'write col("x")', 6),
        ("mean(group)", "`group` is text", 6),
        ("x + 1", "inside an aggregate", 1),
        ("mean(x - mean(x))", "sums up many rows", 10),
        ("quantile(x, 95)", "from 0 to 1", 13),
        ("corr(x)", "corr(x, y)", 1),
        ("mean(lag(x))", "prepare.derive", 6),
        ("mean(log(y))", "not a finite number where y = 0", 6),
        ("mean(log(x - 2) > 0)", "undefined where x = 1.0", 6),
        ("accuracy(y, x / 4)", "Cut a score", 13),
        ("f1(group, group)", "which class is positive", 1),
        ("log_loss(y, x)", "takes probabilities", 13),
        ("mean(x, weight=-x)", "negative", 16),
        ("coef(x, y, 2 * y)", "combination of the other terms", 1),
        ("coef(x, y) + 1", "Pick one", 1),
        ("__import__('os').system('true')", "expected an operator", 17),
    ],
)
def test_a_mistake_is_named_and_placed(formula, says, place):
    with pytest.raises(FormulaError) as caught:
        value(formula)
    assert caught.value.field == "statistics[0]"
    assert says in caught.value.detail
    assert f"At character {place}:" in caught.value.detail


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        ("(" * 4000 + "mean(x)" + ")" * 4000, "100 operations deep"),
        ("mean(" + "x+" * 4000 + "x)", "100 operations deep"),
        ("mean(" + "-" * 4000 + "x)", "100 operations deep"),
        ("mean(x)" + " " * MAX_LENGTH, "10,000 characters"),
    ],
    ids=["brackets", "chain", "signs", "length"],
)
def test_a_formula_past_a_limit_is_refused(formula, limit):
    with pytest.raises(FormulaError, match=limit):
        value(formula)


ATOMS = ["x", "y", "group", "day", "0", "1", "0.5", "1e999", "-1", "'a'", "'2024-01-02'", "true"]
CALLS = "mean sum count var corr quantile coef f1 roc_auc chi2 ks mad log abs year lag is_missing"
OPERATORS = ["+", "-", "*", "/", "**", "==", "<", "and", "or", "in", ", where=", ", weight=", ","]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(CALLS.split()), inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("({} if {} else {})".format, inner, inner, inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    st.builds("{}({})".format, st.sampled_from(CALLS.split()), EXPRESSIONS)
    | st.text("xy()[],=<>!*+-/.'\"\\ 01e", max_size=20)
    | st.text(max_size=20)
)
def test_any_text_gets_an_answer_or_a_clean_refusal(formula):
    try:
        found = value(formula)
    except InputError as error:
        refusal = error
    else:
        assert found is None or isinstance(found, float)
        return
    assert refusal.field == "statistics[0]"
