"""`mrtool.Text`."""

from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.text.options import TextOptions
from mrtool.sources.text.text_plan import TextPlanner


class Text(TextOptions):
    """Documents, conversations or labelled texts in files, folders, globs or `-`, as rows of token ids.

    The schema, such as `text`, `pretrain`, `sft` or `bert-classify`, says how they are laid out.
    """

    def plan(self, request: Request) -> Plan:
        return TextPlanner(self, request).plan()
