# Leave each attack type out in turn. --leave_one_attack_out names any other dataset.
recipes: [recommended]
seeds: [0]
leave_one_attack_out: O
