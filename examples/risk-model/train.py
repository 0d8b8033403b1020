"""Trains the example's two models on made-up orders. It needs scikit-learn, skl2onnx, lightgbm, onnxmltools and pandas."""

from pathlib import Path

import numpy as np
import onnxmltools
import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

random, folder, count = np.random.default_rng(1), Path(__file__).parent, 2000
orders = pd.DataFrame({
    "country": random.choice(["DE", "FR", "US"], count),
    "amount": random.exponential(200, count).astype(np.float32),
    "age": random.integers(0, 1000, count),
})

is_fraud = orders.amount / 200 - orders.age / 250 + (orders.country == "US") + random.normal(size=count) > 1.5
columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["country"]), (StandardScaler(), ["amount", "age"]))
risk = make_pipeline(columns, LogisticRegression()).fit(orders, np.where(is_fraud, "fraud", "ok"))
(folder / "risk.onnx").write_bytes(to_onnx(risk, orders[:1]).SerializeToString())

tiers = np.digitize(orders.amount + orders.age / 2 + random.normal(0, 40, count), [300, 600])
tier = LGBMClassifier(n_estimators=10, num_leaves=6, verbose=-1).fit(orders[["amount", "age"]].to_numpy(), tiers)
exported = onnxmltools.convert_lightgbm(tier, initial_types=[("features", FloatTensorType([None, 2]))])
(folder / "tier.onnx").write_bytes(exported.SerializeToString())
