cmake_minimum_required(VERSION 3.26)
project(recall LANGUAGES CXX)

find_package(warpvet REQUIRED)
add_executable(recall recall.cpp)
target_link_libraries(recall PRIVATE warpvet::ops)
