import os

os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")
