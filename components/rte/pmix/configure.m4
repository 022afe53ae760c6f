MOOR_WANT([pmix])
