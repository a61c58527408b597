"""The assistant's own sentences. They follow the language of the question, not that of the server or the browser."""

from dataclasses import dataclass

from memory.text import is_chinese


@dataclass(frozen=True)
class Wording:
    language: str
    no_model: str
    unchecked: str
    closest: str
    none_close: str
    not_covered: str
    personal: str
    source: str
    page: str
    report: str
    about: str
    question: str
    answer: str
    details: str
    sources: str

    def name_source(self, document: str, version: int, clause: str, page: int | None) -> str:
        source = self.source.format(document=document, version=version, clause=clause)
        return source + (self.page.format(page=page) if page else "")


ENGLISH = Wording(
    language="the language in which the question is written",
    no_model="No chat model is set.",
    unchecked="The model's answer did not pass the citation check.",
    closest="{reason} These are the closest clauses, quoted as they stand.",
    none_close="{reason} The documents do not cover this question, as far as a search can tell. Try other words.",
    not_covered="The documents do not cover this question.",
    personal="(This reply does not come from the policy documents, so it cites nothing.)",
    source="{document}, version {version}, {clause}",
    page=", page {page}",
    report="Policy report",
    about="Asked by {user} on {day}. Run {run}.",
    question="Question",
    answer="Answer",
    details="Details",
    sources="Cited clauses",
)

CHINESE = Wording(
    language="Chinese (中文)",
    no_model="未设置对话模型。",
    unchecked="模型的回答未通过引用核对。",
    closest="{reason}以下是最相关条款的原文。",
    none_close="{reason}从检索结果看，现有文档未涉及这个问题。可以换个说法再问。",
    not_covered="现有文档未涉及这个问题。",
    personal="（此回复并非出自制度文档，因此没有引用。）",
    source="{document}，第 {version} 版，{clause}",
    page="，第 {page} 页",
    report="制度查询报告",
    about="提问人：{user}。日期：{day}。运行编号：{run}。",
    question="问题",
    answer="回答",
    details="详细说明",
    sources="引用条款",
)


def wording_for(question: str) -> Wording:
    return CHINESE if is_chinese(question) else ENGLISH
