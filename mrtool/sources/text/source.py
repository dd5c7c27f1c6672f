"""`mrtool.Text`."""

from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.text.options import TextOptions
from mrtool.sources.text.text_plan import TextPlanner, open_records
from mrtool.sources.text.token_sets import TokenSetPlanner, exported_sets, stored_sets


class Text(TextOptions):
    """Documents, conversations or labelled texts in files, folders, globs or `-`, as rows of token ids.

    The schema, such as `text`, `pretrain`, `sft` or `bert-classify`, says how they are laid out. A set of tokens is
    an input too.
    """

    def plan(self, request: Request) -> Plan:
        if sets := stored_sets(self, request):
            return TokenSetPlanner(self, request, sets).plan()
        reader = open_records(self, request)
        if sets := exported_sets(reader):
            return TokenSetPlanner(self, request, sets).plan()
        return TextPlanner(self, request, reader).plan()
