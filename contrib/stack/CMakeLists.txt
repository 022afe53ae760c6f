# The same stack, on an installed moor.
cmake_minimum_required(VERSION 3.16)
project(stack C)

find_package(moor 0.1 REQUIRED)

add_library(stack stack.c)
target_link_libraries(stack PRIVATE moor::moor)

add_executable(ring ring.c)
target_link_libraries(ring PRIVATE stack)
