def set_model_price(admin, model, usd=1):
    """Price each output token of `model` at `usd` and its input at zero. Return `model`."""
    admin.request_json(
        "PUT", f"/api/models/{model.name}", {"input_price": 0, "output_price": usd * 1e6}
    )
    return model
