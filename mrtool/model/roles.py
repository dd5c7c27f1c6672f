"""What a field means to a trainer, as its name tells."""

IGNORED = -100
"""The label of a token that is not learned."""

IDS, MASK, LABELS, SEGMENTS, CLASS = "input_ids", "attention_mask", "labels", "token_type_ids", "label"
USUAL_NAMES = {
    IDS: (IDS, "target_sos_ids", "token_ids", "tokens", "ids"),
    MASK: (MASK, "input_mask", "target_sos_mask"),
    LABELS: (LABELS, "target_ids"),
    SEGMENTS: (SEGMENTS, "segment_ids"),
    CLASS: (CLASS, "label_ids"),
}
"""What a layout can give, and the names under which trainers know it."""
