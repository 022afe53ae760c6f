MOOR_WANT([verbs])
