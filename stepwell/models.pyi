from models import BUILT_IN as BUILT_IN  # noqa: TID251
