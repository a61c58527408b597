import pytest

from memory.secrets import find_secret


@pytest.mark.parametrize(
    "text",
    [
        "My password is hunter2",
        "my password is swordfish.",
        "My password is correct horse battery staple",
        "The password for the staff wiki is Tr0ub4dor&3",
        "I changed my password to s3cret!",
        "PIN: 4417",
        "api_key=abc123def",
        '{"password": "hunter2"}',
        "我的密码是 abc123",
        "登录密码：８８８８８８",
        "密码改成了Qwer1234",
        "Use sk-proj-" + "a1" * 12,
        "AKIA" + "ABCD2345" * 2,
        "ghp_" + "x" * 36,
        "-----BEGIN RSA PRIVATE KEY-----",
        "postgres://app:s3cret@db/app",
        "My card is 4111 1111 1111 1111",
        "卡号4111111111111111",
    ],
)
def test_a_secret_is_found(text):
    assert find_secret(text)


@pytest.mark.parametrize(
    "text",
    [
        "My locker is 4417",
        "I forgot my password",
        "My password is expired",
        "My password is in the safe",
        "The password is changed every 90 days",
        "A password is at least 12 characters long",
        "Passwords are rotated monthly",
        "I use a password to log in",
        "The spin is 4417",
        "密码是保密的",
        "密码每90天更换一次",
        "Order 4111111111111112 has shipped",
        "Call 13800138000",
        "See https://example.com:8443/a@b",
        "The task-management-and-planning board is new",
    ],
)
def test_talk_about_secrets_is_no_secret(text):
    assert find_secret(text) is None
