"""What every user of pydicom must do first."""

import logging
import warnings

from pydicom import config


def silence_dicom_libraries() -> None:
    """Their warnings quote the values that they dislike, and those can be a patient's name."""
    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE
    warnings.filterwarnings("ignore", module="pydicom|highdicom|openjpeg")
    for name in ("pydicom", "highdicom"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
