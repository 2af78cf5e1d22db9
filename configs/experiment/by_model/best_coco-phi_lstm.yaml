# @package _global_
model: {attention: true}

search: {ban_repeated: noun}
