from support import functions


def test_a_value_an_exception_and_a_cancel(user):
    functions.assert_value_exception_and_cancel(user, target="yarn", resources={"memory": "256M"})


def test_two_ranks_all_reduce(user):
    functions.assert_two_ranks_all_reduce(user, target="yarn", resources={"memory": "2G"})
