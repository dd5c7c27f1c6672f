"""The logger through which the library tells of what is no error."""

import logging

from mrtool.flags import for_caller


def _reword(record: logging.LogRecord) -> bool:
    record.msg, record.args = for_caller(record.getMessage()), ()
    return True


log = logging.getLogger("mrtool")
log.addFilter(_reword)
