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
    ocr: str
    report: str
    about: str
    question: str
    answer: str
    details: str
    sources: str
    gap: str
    colon: str
    comma: str
    unfinished: str
    noted: str
    no_reminder: str
    nothing_in_force: str
    as_of: str
    version_used: str
    another_before: str
    compared: str
    dated_version: str
    version_before: str
    version_after: str
    changed: str
    added: str
    removed: str
    more_changes: str
    no_changes: str
    comparison: str
    training_plan: str
    contents: str
    module: str
    key_figures: str
    clause: str
    figure: str
    rule: str
    change: str
    before: str
    after: str
    quiz: str
    quiz_answers: str
    fill_in: str
    recite: str
    nothing_found: str
    left_out: str
    delivered: str
    missing: str
    outdated: str
    overlooked: str
    withdrawn: str

    def language_of(self, question: str) -> str:
        """For a prompt. A question in plain ASCII is left to speak for itself, which keeps the prompt short."""
        return "" if question.isascii() else self.language

    def name_source(self, document: str, version: int, clause: str, page: int | None, *, ocr: bool) -> str:
        source = self.source.format(document=document, version=version, clause=clause)
        return source + (self.page.format(page=page) if page else "") + (self.ocr if ocr else "")


ENGLISH = Wording(
    language="the language in which the question is written",
    no_model="No chat model is set.",
    unchecked="The model's answer did not pass the check against the clauses.",
    closest="{reason} These are the closest clauses, quoted as they stand.",
    none_close="{reason} The documents do not cover this question, as far as a search can tell. Try other words.",
    not_covered="The documents do not cover this question.",
    personal="(This reply does not come from the policy documents, so it cites nothing.)",
    source="{document}, version {version}, {clause}",
    page=", page {page}",
    ocr=", read by OCR",
    report="Policy report",
    about="Asked by {user} on {day}. Run {run}.",
    question="Question",
    answer="Answer",
    details="Details",
    sources="Cited clauses",
    gap=" ",
    colon=": ",
    comma=", ",
    unfinished="{cause}",
    noted="Noted.",
    no_reminder="No reminder was set. You can set one on the Reminders page.",
    nothing_in_force="No document was in force on {day}. The earliest version took effect on {first}.",
    as_of="As of {day}.",
    version_used="From {document}, version {version}, which took effect on {day}.",
    another_before="Another version applied before that day.",
    compared="{document}, from {old} to {new}:",
    dated_version="version {version} ({day})",
    version_before="the earlier version",
    version_after="the later version",
    changed="changed",
    added="added",
    removed="removed",
    more_changes="And {count} more. Ask for a report to get them all.",
    no_changes="No change was found: either there is no earlier version, or the versions agree on this.",
    comparison="Comparison of versions",
    training_plan="Training plan",
    contents="Contents",
    module="Module {number}: {title}",
    key_figures="Key figures",
    clause="Clause",
    figure="Figure",
    rule="Rule",
    change="Change",
    before="Before",
    after="After",
    quiz="Quiz",
    quiz_answers="Answers to the quiz",
    fill_in="Fill in the gap: {sentence}",
    recite="What is the rule in {title}?",
    nothing_found="Nothing was found on",
    left_out="Left out for length",
    delivered="The report is ready. It covers: {sections}.",
    missing="Nothing was found on: {subjects}.",
    outdated="A clause that this answer cites has changed since.",
    withdrawn="(The text above is withdrawn. The answer follows.)",
    overlooked="The model found no answer.",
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
    ocr="，由 OCR 识别",
    report="制度查询报告",
    about="提问人：{user}。日期：{day}。运行编号：{run}。",
    question="问题",
    answer="回答",
    details="详细说明",
    sources="引用条款",
    gap="",
    colon="：",
    comma="、",
    unfinished="模型未能给出完整的回答（{cause}）",
    noted="好的。",
    no_reminder="未能设置提醒。可以在“提醒”页面设置。",
    nothing_in_force="{day} 没有生效中的文档，最早的版本自 {first} 起生效。",
    as_of="以 {day} 为准。",
    version_used="依据 {document} 第 {version} 版，该版自 {day} 起生效。",
    another_before="此前适用的是另一版本。",
    compared="{document}，从{old}到{new}：",
    dated_version="第 {version} 版（{day}）",
    version_before="旧版",
    version_after="新版",
    changed="已修改",
    added="新增",
    removed="已删除",
    more_changes="另有 {count} 处。如需全部内容，请生成报告。",
    no_changes="未发现变化：没有更早的版本，或各版本在这一点上相同。",
    comparison="版本对比报告",
    training_plan="培训计划",
    contents="目录",
    module="第 {number} 单元：{title}",
    key_figures="关键数字",
    clause="条款",
    figure="数字",
    rule="规定",
    change="变化",
    before="修改前",
    after="修改后",
    quiz="测验",
    quiz_answers="测验答案",
    fill_in="填空：{sentence}",
    recite="{title}是如何规定的？",
    nothing_found="未找到相关内容",
    left_out="因篇幅未列入",
    delivered="报告已生成，内容包括：{sections}。",
    missing="未找到相关内容：{subjects}。",
    outdated="此回答引用的条款后来已有变动。",
    withdrawn="（以上内容已撤回，请以下面的回答为准。）",
    overlooked="模型未找到答案。",
)


def wording_for(question: str) -> Wording:
    return CHINESE if is_chinese(question) else ENGLISH
