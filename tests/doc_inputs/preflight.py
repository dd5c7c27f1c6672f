from tests.support.text import chat, write_jsonl


def prepare(folder):
    write_jsonl(folder / "chat.jsonl", [{"messages": chat("Hello", "Hi!")}, {"messages": chat("2+2?", "4")}])
