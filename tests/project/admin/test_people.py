from django.contrib.auth.models import Group, Permission

from project.models import Token
from project.web.directory import account_for


def test_the_link_that_sets_a_password_is_shown_only_to_those_whom_it_lets_in(admin, admin_user, staff, user):
    link, clerk = 'href="../password/"', staff("change_user")

    assert [link in who.read(user) for who in (admin, clerk, staff("view_user"))] == [True, True, False]
    assert link not in clerk.read(admin_user)


def test_a_groups_page_lists_adds_and_removes_members(admin, user, other_user):
    admin.submit(Group, "add", name="board", joining="alice\r\n\r\nbob ")
    account_for({"iss": "https://id.example.org", "sub": "7", "preferred_username": "carol", "groups": ["board"]})
    board = Group.objects.get()
    assert all(name in admin.read(board) for name in ("alice", "bob", "carol (from the directory)"))
    assert "bob (from" not in admin.read(board)

    admin.submit(board, "change", name="board", leaving=[user.pk])

    assert {member.username for member in board.user_set.all()} == {"bob", "carol"}
    assert admin.list(Group)[0].size == 2


def test_a_mistyped_member_is_refused_and_the_names_stay(admin, user):
    page = admin.submit(Group, "add", name="board", joining="alice\nbobb").text

    assert "no user named" in page
    assert "alice\nbobb" in page
    assert not Group.objects.exists()


def test_other_staff_may_see_the_members_and_cannot_choose_them(staff, user, other_user):
    group, clerk = Group.objects.create(name="clerks"), staff("change_group", "view_user")
    group.user_set.add(user)

    clerk.submit(group, "change", name="office", joining="bob", leaving=[user.pk])

    assert Group.objects.get(name="office").user_set.get() == user
    assert "alice" in clerk.read(group)
    assert "alice" not in staff("view_group").read(group)


def test_a_token_records_who_issued_it(admin, admin_user, user):
    admin.submit(Token, "issue", user="alice")

    assert Token.objects.get().issued_by == admin_user
    assert "Issued by" in admin.read(Token.objects.get())


def test_a_group_with_more_rights_cannot_be_renamed_to_one_that_the_directory_gives(staff):
    group = Group.objects.create(name="operators")
    group.permissions.add(Permission.objects.get(codename="view_conversation"))

    assert 'name="name"' not in staff("change_group").read(group)
    assert 'name="name"' in staff("change_group", "view_conversation").read(group)
