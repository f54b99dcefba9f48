"""What is left of a level when its Unicode form, its case and the spaces around it are set aside."""

from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc


def folded(level: str) -> str:
    """Return the text that all spellings of a level share."""
    return normalize("NFKC", normalize("NFKC", level).casefold()).strip()


def all_folded(levels: pa.Array) -> pa.Array:
    """Fold an array of text. Arrow has no case folding, but for ASCII that is the same as lower case."""
    plain = pc.ascii_lower(pc.utf8_trim_whitespace(levels))
    is_wide = pc.invert(pc.string_is_ascii(levels)).fill_null(False)
    if not is_wide.true_count:
        return plain
    wide = levels.filter(is_wide).dictionary_encode()
    distinct = pa.array(map(folded, wide.dictionary.to_pylist()), levels.type)
    return pc.replace_with_mask(plain, is_wide, distinct.take(wide.indices))
