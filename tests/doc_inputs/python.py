from tests.doc_inputs.readme import prepare

__all__ = ["prepare"]
