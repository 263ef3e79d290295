from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

from tests.helpers import load, own, shop, table, write

CLEAN = shop()


def as_text(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def dated(pattern):
    return as_text(CLEAN.assign(day=pd.to_datetime(CLEAN.day).dt.strftime(pattern)))


SAVED_FORMS = {
    "semicolons and decimal commas": as_text(sep=";", decimal=",").encode(),
    "quoted decimal commas": as_text(decimal=",").encode(),
    "tabs in UTF-16": as_text(sep="\t").encode("utf-16"),
    "a byte-order mark and CRLF": as_text(lineterminator="\r\n").encode("utf-8-sig"),
    "Windows-1252": as_text().encode("cp1252"),
    "a title": f"Sales, by day\nsold\n,,,,,\n{as_text()}".encode(),
    "empty rows": as_text().replace("\n", "\n\n,,,,,\n").encode(),
    "padded cells": as_text().replace(",", " , ").encode(),
    "letter case": as_text().replace("sold", "Sold").replace("Oslo", "OSLO", 3).encode(),
    "a row of totals": f"{as_text()}Total,,,,,123456\n".encode(),
    "a note below": f"{as_text()}\nSource: the till\n".encode(),
    "units": as_text(CLEAN.assign(sold=CLEAN.sold.map("{} kg".format))).encode(),
    "NA": as_text(na_rep="NA").encode(),
    "thousands": as_text(CLEAN.assign(sold=CLEAN.sold.map("${:,.2f}".format))).encode(),
    **{form: dated(form).encode() for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y")},
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form):
    settings = table(CLEAN)
    clean = load(*settings).fingerprint()
    Path("table.csv").write_bytes(SAVED_FORMS[form])
    assert load(*settings).fingerprint() == clean


def test_parquet_and_xlsx_read_as_csv():
    settings, typed = table(CLEAN), CLEAN.assign(day=pd.to_datetime(CLEAN.day))
    typed.to_parquet("table.parquet")
    typed.to_excel("table.xlsx", index=False, startrow=2, startcol=1)
    found = {
        load(*settings, f"data.path=table.{kind}").fingerprint()
        for kind in ("csv", "parquet", "xlsx")
    }
    assert len(found) == 1


def test_kinds_are_inferred_and_can_be_overruled():
    settings = table(CLEAN.assign(shopId=np.arange(len(CLEAN)) % 7 * 3))
    found = load(*settings)
    kinds = {column.name: column.kind for column in found.features}
    assert kinds == {
        "price (€/kg)": "number",
        "day": "date",
        "town": "category",
        "shopId": "category",
    }
    assert "row (a row counter), code (different" in found.notes[0] and found.task == "regression"
    told = load(*settings, "data.numbers=[row,shopid]", "data.ignore=[day]")
    assert [c.name for c in told.features if c.kind == "number"] == [
        "row",
        "price (€/kg)",
        "shopId",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;y\n1,234;x\n2,345;z\n", "data.decimal=comma"),
        ("a,y\n01/02/2024,x\n03/02/2024,z\n", "data.date_order"),
        ("a;b;c;y\n1.234;1,5;0.5;x\n2.345;2,5;1.5;z\n", "data.decimal=comma"),
        ("a,a,y\n1,2,x\n", "2 columns named 'a'"),
        ("a,y\n1,x\n2,z\n3,x,oops\n", "row 4 has more cells"),
        ("a,b\n1,2\n", "no column 'y'"),
        ("a,y\n", "no rows"),
        (
            "a,y\n" + "".join(f"{n * n},{n % 2}\n" for n in range(30)) + "12 kg,1\n",
            "row 32 has '12 kg'",
        ),
        (",".join(map(str, range(6000))) + ",y\n", "the limit is 5,000"),
    ],
    ids=range(9),
)
def test_a_doubtful_table_is_refused_with_the_cause(refused, text, message):
    write("table.csv", text)
    assert message in refused(
        "data=table", "data.path=table.csv", "data.target=y", "data.val_split=0"
    )


def test_rows_with_no_target_are_counted_and_groups_stay_together():
    frame = CLEAN.assign(customer=np.arange(len(CLEAN)) // 6)
    frame.loc[:5, "sold"] = np.nan
    settings = [*table(frame), "data.group=customer", "data.numbers=[customer]", "data.folds=3"]
    folds = [load(*settings, f"data.fold={n}") for n in range(3)]
    assert "6 row(s) with no sold" in folds[0].notes[0]
    held = [set(fold.splits["val"].x[:, 1]) for fold in folds]
    assert sum(map(len, held)) == len(set.union(*held)) == 39
    assert not held[0] & set(folds[0].train.x[:, 1])


@pytest.mark.parametrize("model", [("model=tabular",), own("small")])
def test_the_saved_model_takes_raw_columns_and_gives_the_reported_score(train, model):
    settings = table(CLEAN)
    run = train(*settings, *model, "train.epochs=30", "optimizer.lr=0.01")
    val = load(*settings).splits["val"]
    rows = CLEAN.set_index(CLEAN.sold.astype(np.float32)).loc[val.y[:, 0]]
    days = (pd.to_datetime(rows.day) - pd.Timestamp(0)).dt.days
    raw = {
        "town": tf.constant(rows.town),
        "day": days.values,
        "price (€/kg)": rows["price (€/kg)"].values,
    }
    error = np.abs(run.model().predict(raw, verbose=0) - val.y).mean()
    assert error == pytest.approx(run.summary["metrics"]["val_mae"], rel=1e-3) and error < 250
    unseen = raw | {"town": tf.constant(["", "Paris"] * 12)}
    assert np.isfinite(run.model().predict(unseen, verbose=0)).all()


def test_default_settings_come_near_gradient_boosting(train):
    x, y = make_friedman1(1500, noise=1, random_state=0)
    settings = [*table(pd.DataFrame(x).assign(y=y), "y"), "data.test_split=0.3"]
    splits = load(*settings).splits
    boosted = HistGradientBoostingRegressor().fit(splits["train"].x, splits["train"].y[:, 0])
    theirs = np.sqrt(np.mean((boosted.predict(splits["test"].x) - splits["test"].y[:, 0]) ** 2))
    assert train(*settings, "train.epochs=auto").summary["metrics"]["test_rmse"] < 1.15 * theirs


def test_interactions_learn_pairs_of_ids_with_a_sparse_optimizer(train):
    random = np.random.default_rng(0)
    user, item = random.integers(0, 30, (2, 3000))
    tastes = random.normal(size=(2, 30))
    frame = pd.DataFrame({"user_id": user, "item_id": item, "y": tastes[0, user] * tastes[1, item]})
    settings = [*table(frame, "y"), "model.hidden=[]", "train.epochs=8", "train.metrics=[r2]"]
    settings += ["optimizer=adam_sparse", "optimizer.lr=0.01", "optimizer.sparse.lr=0.03"]
    assert train(*settings, "model.interactions=true").summary["metrics"]["val_r2"] > 0.9
    assert train(*settings).summary["metrics"]["val_r2"] < 0.3
