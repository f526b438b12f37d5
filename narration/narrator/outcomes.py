"""Tells whether a line says how a step turned out.

A word such as "failed" can also be what the work is about, as in "Reading the log to see why the build failed". That
is allowed only where the request or a step has the same words.
"""

import re
import unicodedata

from narration.narrator.prompt import Work

# Starts of words. Success is covered too, since a claim of success is false when the step has failed.
_STEMS = {
    "English": r"""
        fail | error | unable | unsuccess | succe(?:ss|ed) | crash | broke | refus | reject | denied | blocked | stuck
        | cannot | (?:can|could|did|does|wo|would|is|was|were|has)n?'t | not\b | never\b | no\b | nothing
        | timed?[ -]?outs?\b | timing[ ]out | stall(?:ed|ing) | abort | unavailable | unreachable | unresponsive
        | invalid | missing | problem | trouble | struggl | difficult | snag | glitch | hiccup | exception
        | went[ ]wrong | in[ ]vain | without[ ]luck | (?:is|was|went|seems)[ ](?:down|offline) | (?:an|some)[ ]issues?\b
        | retr(?:y|ied|ies) | (?:try|trying)[ ]again | g[ai]v(?:e|ing)[ ]up | (?:a|http|status|code|with)[ ][45]\d\d\b
        | rate[ -]limit | passed | worked | (?:is|are|was|were|been)[ ](?:done|complete|finished) | your[ ]approval
    """,
    "Spanish and Portuguese": r"""
        fall[oóa] | fallid | fracas | falh | erro | n[oã]o?[ ](?:se[ ]|foi[ ])?(?:pud|pue|pod|pôd|poss|consegu) | não\b
        | imposs?[ií] | [eé]xito | sucesso | rechaz | recus | denegad
    """,
    "French": r"éch[eo] | erreur | pas\b | problème | succès | réussi | introuvable | indisponible | plant[ée]",
    "Italian": r"fallit | fallim | non[ ] | riuscit",
    "German": r"\w*fehler | fehlge | fehl\b | (?:ge)?scheiter | nicht\b | kein | erfolg | abgelehnt | abgebrochen",
    "Dutch and Nordic": r"misluk | \w*fout | niet\b | gelukt | misslyck | mislyk | fe[ij]l | inte\b | ikke\b",
    "Polish and Czech": r"bł[ąę]d | nie[ ] | niepowodz | nieudan | chyb | selh | nepodař",
    "Turkish": r"başarı | hata | \w+[ae]m[ae]d[ıi]\b",
    "Indonesian and Vietnamese": r"gagal | kesalahan | tidak\b | berhasil | thất[ ]bại | lỗi | không\b | thành[ ]công",
    "Russian": r"ошибк | не[ ] | неудач | сбо[йяе] | провал | успе[шх] | недоступ",
    "Ukrainian": r"помилк | невдал | збій",
}
# These are found anywhere, since such scripts have no spaces or attach other words to them.
_PARTS = """
    失败 失敗 错误 錯誤 出错 出錯 报错 无法 無法 未能 不能 没能 没有 找不到 超时 逾時 异常 故障 拒绝 成功
    エラー ません なかった できず できない タイムアウト 실패 오류 에러 없 못했 않았 성공
    فشل خطأ تعذر نجاح נכשל שגיאה विफल असफल त्रुटि नहीं सफल ล้มเหลว ผิดพลาด ไม่ สำเร็จ ❌ ⚠ ✅
"""
_OUTCOME = re.compile(rf"\b(?:{'|'.join(_STEMS.values())})|{'|'.join(_PARTS.split())}", re.VERBOSE)
_WHETHER = re.compile(r"\b(?:if|whether)\b")
_WHY = re.compile(r"\b(?:why|warum|wieso|pourquoi|por qu[eéê]|perché|waarom|dlaczego|почему|чому)\b")
_ITS_CAUSE = re.compile(r"\w{0,3}?\s?(?:原因|理由|원인|이유)")
_CLAUSE_END = re.compile(r"[.!?,;:](?![a-z\d])|[\n(—–。、]| - |\b(?:but|which|after|because|since|though)\b")
# Chinese and Japanese are read a character at a time.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_STEM_LENGTH = 4


def claims_an_outcome(answer: str, work: Work) -> bool:
    """Whether the answer has a word of failure or success that is not merely the subject of the work."""
    answer = _normalised(answer)
    clause_end = _CLAUSE_END.search(answer)
    first_clause = answer[: clause_end.start()] if clause_end else answer
    return any(not _is_the_subject(first_clause, found, work) for found in _OUTCOME.finditer(answer))


def _is_the_subject(clause: str, found: re.Match[str], work: Work) -> bool:
    """Whether a word of outcome, in the answer's first clause, only repeats what the request or a step says."""
    length = len(_stems(found[0]))
    if found.end() > len(clause) or not length:
        return False
    lead, rest = clause[: found.start()].rpartition(" and ")[2], _stems(clause[found.start() :])
    previous, word, following = _stems(lead)[-1:], rest[:length], rest[length : length + 1]
    steps = [_stems(step) for step in (*work.steps, *work.subagents)]
    texts = [text for text in (_stems(work.request), *steps) if _has(text, word)]
    if _WHETHER.search(lead):  # "to see if they fail"
        return bool(texts)
    if why := _WHY.search(lead):  # "why the build failed", from a text that also has "build"
        subject = {stem for stem in _stems(lead[why.end() :]) if len(stem) == _STEM_LENGTH}
        return any(not subject or subject.intersection(text) for text in texts)
    if _ITS_CAUSE.match(clause, found.end()):  # the same, in Chinese, Japanese or Korean
        return any(_has(text, previous) for text in texts)
    if following and any(_has(text, word + following) for text in texts):  # "the failing tests"
        return True
    # "Searching for timeouts". The request does not count here: that the tests failed once says nothing of this run.
    return bool(previous) and any(_has(step, previous + word) for step in steps)


def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return "".join(character for character in text if unicodedata.category(character) != "Cf")


def _stems(text: str) -> list[str]:
    return [word[:_STEM_LENGTH] for word in _WORD.findall(_normalised(text))]


def _has(text: list[str], words: list[str]) -> bool:
    return f" {' '.join(words)} " in f" {' '.join(text)} "
