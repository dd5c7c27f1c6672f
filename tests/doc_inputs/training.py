from tests.doc_inputs.converting import prepare

__all__ = ["prepare"]
