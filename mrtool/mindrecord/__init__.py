"""FileWriter and FileReader as `mindspore.mindrecord` has them, over mrtool's own writer and reader."""

from mrtool.mindrecord.arguments import set_dec_mode, set_enc_key, set_enc_mode
from mrtool.mindrecord.exceptions import (
    FAILED,
    SUCCESS,
    MindRecordException,
    MRMAddSchemaError,
    MRMBuildSchemaError,
    MRMDefineIndexError,
    MRMGetMetaError,
    MRMInvalidSchemaError,
    ParamTypeError,
    ParamValueError,
)
from mrtool.mindrecord.filereader import FileReader
from mrtool.mindrecord.filewriter import FileWriter

__all__ = [
    "FAILED", "SUCCESS", "FileReader", "FileWriter", "MRMAddSchemaError", "MRMBuildSchemaError",
    "MRMDefineIndexError", "MRMGetMetaError", "MRMInvalidSchemaError", "MindRecordException", "ParamTypeError",
    "ParamValueError", "set_dec_mode", "set_enc_key", "set_enc_mode",
]  # fmt: skip
