"""Make the card of an additive booster of XGBoost, LightGBM or CatBoost."""
