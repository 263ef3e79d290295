from callbacks import *  # noqa: F403, TID251
