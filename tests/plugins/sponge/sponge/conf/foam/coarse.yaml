# A foam that drinks fast.
thirst: 0.5
