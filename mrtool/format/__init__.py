"""The bytes of MindRecord: header, geometry, integers, records, checksums and index."""
