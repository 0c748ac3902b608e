"""Model providers. A provider is a plugin that maps a model id to a Pydantic AI `Model`."""

import os

os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
