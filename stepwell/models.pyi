from models import *  # noqa: F403, TID251
