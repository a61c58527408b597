"""Questions in one language about documents in the other. The questions are model-written and model-labelled."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.clause_sets import load
from benchmarks.harness import Figure, Skipped
from memory.knowledge.retrieval import search
from memory.users import OPERATOR

CONTRACTS, LEAVE, COMPANIES = "zh_labor_contract_law.docx", "zh_annual_leave_gbk.txt", "zh_company_law_2023.md"
GDPR, CLOUD = "en_gdpr.html", "en_cloud_service_agreement.md"
QUESTIONS = [
    ("How long can the probation period be for a three-year employment contract?", CONTRACTS, "第十九条"),
    ("How much notice must an employee give to resign?", CONTRACTS, "第三十七条"),
    ("How is severance pay calculated from years of service?", CONTRACTS, "第四十七条"),
    ("How long may a non-compete restriction last after leaving the job?", CONTRACTS, "第二十四条"),
    ("Can an employer keep my ID card or ask for a deposit?", CONTRACTS, "第九条"),
    ("Can a pregnant employee be dismissed?", CONTRACTS, "第四十二条"),
    ("How many days of annual leave do I get after ten years of work?", LEAVE, "第三条"),
    ("What is the maximum number of shareholders in a limited liability company?", COMPANIES, "第四十二条"),
    ("What share of profits must go to the statutory reserve fund?", COMPANIES, "第二百一十条"),
    ("How many hours a day may a part-time worker work?", CONTRACTS, "第六十八条"),
    ("个人数据泄露后多久必须通知监管机构？", GDPR, "Article 33"),
    ("我可以要求删除我的个人数据吗？", GDPR, "Article 17"),
    ("儿童几岁可以自己同意处理个人数据？", GDPR, "Article 8"),
    ("什么情况下必须任命数据保护官？", GDPR, "Article 37"),
    ("违反规定最高罚款是多少？", GDPR, "Article 83"),
    ("我能把自己的数据转移给另一家服务商吗？", GDPR, "Article 20"),
    ("什么时候需要做数据保护影响评估？", GDPR, "Article 35"),
    ("协议终止后客户内容多少天内删除？", CLOUD, "5.5"),
    ("客户逾期不付款，服务商可以暂停服务吗？", CLOUD, "2.2"),
    ("可以处理健康和宗教信仰等敏感数据吗？", GDPR, "Article 9"),
    ("What is the minimum wage during probation?", CONTRACTS, "第二十条"),
    ("What happens if the employer does not sign a written contract for over a month?", CONTRACTS, "第八十二条"),
    ("What must an employment contract contain?", CONTRACTS, "第十七条"),
    ("What procedure applies when laying off twenty or more workers?", CONTRACTS, "第四十一条"),
    ("Do I have to repay training costs if I leave early?", CONTRACTS, "第二十二条"),
    ("Can the employer force me to work overtime?", CONTRACTS, "第三十一条"),
    ("How is unused annual leave paid?", LEAVE, "第五条"),
    ("Who cannot serve as a director of a company?", COMPANIES, "第一百七十八条"),
    ("May shareholders inspect the company's accounting books?", COMPANIES, "第五十七条"),
    ("For what reasons is a company dissolved?", COMPANIES, "第二百二十九条"),
    ("我可以撤回同意吗？", GDPR, "Article 7"),
    ("数据不准确时可以要求更正吗？", GDPR, "Article 16"),
    ("我可以反对把数据用于直接营销吗？", GDPR, "Article 21"),
    ("控制者需要保存哪些处理活动记录？", GDPR, "Article 30"),
    ("需要采取加密等哪些安全措施？", GDPR, "Article 32"),
    ("遭受损害可以获得赔偿吗？", GDPR, "Article 82"),
    ("向谁投诉数据处理违规？", GDPR, "Article 77"),
    ("税费由谁承担？", CLOUD, "4.3"),
    ("发生不可抗力时可以终止协议吗？", CLOUD, "5.4"),
    ("服务商可以用我的数据训练机器学习模型吗？", CLOUD, "1.6"),
]


def measure(data: Path) -> Iterator[Figure]:
    if not (data / "documents").is_dir():
        raise Skipped(f"{data} needs the folder documents.")
    for name in dict.fromkeys(document for _, document, _ in QUESTIONS):
        load(data / "documents" / name)
    found = sum(
        (document, clause) in [(hit.document, hit.clause) for hit in search(question, user=OPERATOR, limit=5)]
        for question, document, clause in QUESTIONS
    )
    yield Figure(f"Of {len(QUESTIONS)} questions, those with their clause in the top five", found, at_least=30)
